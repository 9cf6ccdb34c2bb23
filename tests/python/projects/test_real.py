"""Real packages and build backends, from the machine's index."""

import sys
from importlib.metadata import distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from resolving import native
from support import Case, header


class Real(Case):
    uses_real_index = True

    def test_each_backend_says_where_its_modules_are(self):
        system = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n'.format
        layouts = {
            "bare": ("", "bare/__init__.py"),
            "single": ("", "single.py"),
            "nested": ("", "src/nested/__init__.py"),
            "hatched": (system("hatchling", "hatchling.build"), "hatched/__init__.py"),
            "poetic": (system("poetry-core", "poetry.core.masonry.api"), "src/poetic/__init__.py"),
            "flitted": ('description = ""\n' + system("flit_core", "flit_core.buildapi"), "flitted.py"),
        }
        wanted = {"handler.py": self.project / "handler.py", "bare/rates.json": self.write("../bare/bare/rates.json")}
        for name, (tables, module) in layouts.items():
            self.write(f"../{name}/pyproject.toml", header(name=name) + tables)
            wanted[module.removeprefix("src/")] = self.write(f"../{name}/{module}")
        for name in ("hatched/local_settings.py", "hatched/scripts/seed.py", "flitted/local_settings.py"):
            self.write(f"../{name}")
        self.write("requirements.txt", "\n".join(f"../{name}" for name in layouts))
        self.assertEqual((self.versions(), self.sources.own), (dict.fromkeys(layouts, "1.0"), wanted))

    def test_source_distributions(self):
        self.write("pyproject.toml", header("docopt==0.6.2", "markupsafe==2.1.3"))
        self.assertEqual(self.versions(), {"docopt": "0.6.2", "markupsafe": "2.1.3"})
        self.write("pyproject.toml", header("ciso8601==2.2.0"))
        self.refused("ciso8601 2.2.0 has native code")

    def test_a_lock_for_an_older_python_gets_the_prebuilt_packages(self):
        limit = f'requires-python = "=={sys.version_info.major}.{sys.version_info.minor}.*"'
        self.write("pyproject.toml", header(f"jiter=={native.PINS['jiter']}", more=limit))
        self.lock()
        self.assertEqual((self.versions(), self.notes), ({"jiter": native.PINS["jiter"]}, ""))

    def test_the_list_of_pydantic_s_dependencies_is_complete(self):
        self.write("pyproject.toml", header("pydantic"))
        (pydantic,) = distributions(name="pydantic", path=[str(self.gather().packages)])
        needed = {canonicalize_name(one.name) for one in map(Requirement, pydantic.requires) if not one.marker}
        self.assertEqual(
            (pydantic.version, needed), (native.PINS["pydantic"], native.NEEDED_BY_PYDANTIC | {"pydantic-core"})
        )
