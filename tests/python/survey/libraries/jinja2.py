from pathlib import Path

from jinja2 import Environment, FileSystemLoader, PackageLoader

ORDER = {"name": "<Ada>", "items": [{"title": "lamp", "price": 12.5}, {"title": "desk", "price": 80}]}


def case_templates_from_a_package():
    environment = Environment(loader=PackageLoader("cases"), autoescape=True)
    return environment.list_templates(), environment.get_template("receipt.html").render(ORDER)


async def case_templates_from_a_folder():
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent / "templates"), enable_async=True)
    return await environment.get_template("receipt.html").render_async(ORDER)
