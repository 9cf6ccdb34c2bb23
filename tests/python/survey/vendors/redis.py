import redis
from address import API


def refused_command():
    return redis.Redis.from_url(API.replace("http", "redis")).get("key")
