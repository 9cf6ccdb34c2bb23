import os
from pathlib import Path

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SHOP_", env_file=[".env", Path(__file__).with_name("shop.env")])
    retries: int
    regions: list[str]
    key: SecretStr


def case_sources():
    os.environ["SHOP_RETRIES"] = "3"
    return repr(Settings(key="dummy"))
