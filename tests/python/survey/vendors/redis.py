import redis
from address import API


def refused_command():
    return redis.Redis.from_url(API.replace("https", "redis")).get("key")
