import jwt

KEY = "dummy" * 8


def case_tokens():
    token = jwt.encode({"sub": "ada", "aud": "shop"}, KEY)
    try:
        jwt.decode(jwt.encode({"exp": 1}, KEY), KEY, ["HS256"])
    except jwt.ExpiredSignatureError as error:
        return token, jwt.decode(token, KEY, ["HS256"], audience="shop"), str(error)
