from address import API
from google import genai


def client():
    return genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": API})


def case_content():
    with client() as gemini:
        return gemini.models.generate_content(model="gemini", contents="Hi", config={"temperature": 0.5}).text


async def case_content_with_asyncio():
    async with client().aio as gemini:
        return (await gemini.models.generate_content(model="gemini", contents="Hi")).text
