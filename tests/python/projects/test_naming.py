from support import Case


class Naming(Case):
    def named(self, entry, source, module, root):
        self.write(entry, source)
        sources = self.gather(entry)
        self.assertEqual((sources.entry, sources.root), (module, (self.project / root).resolve()), source)
        self.assertEqual(sources.own[module.replace(".", "/") + ".py"], self.project / entry)
        return sources.own

    def test_the_entry_s_folder_stays_the_root_while_the_imports_work_from_there(self):
        self.write("src/app/__init__.py")
        self.write("src/app/models.py")
        for source in [
            "import models, json",
            "try:\n    from .models import X\nexcept ImportError:\n    from models import X",
            "import models\nif TYPE_CHECKING:\n    from app.models import X",
            '"""\nfrom .models import X\n"""\n# from app import models',
        ]:
            self.assertIn("models.py", self.named("src/app/flow.py", source, "flow", "src/app"))

    def test_an_import_of_the_entry_s_package_gives_it_a_dotted_name(self):
        self.write("src/app/prices.py")
        self.write("src/app/indirect.py", "from . import prices")
        for source in [
            "from app.prices import X",
            "from .prices import X",
            "\ufefffrom . import (\r\n  prices,\r\n)\r\n",
            "import json, \\\n  app.prices as p",
            "type Id = int\ndef late[T]():\n    if True:\n        from .prices import X",
            "import indirect",
        ]:
            own = self.named("src/app/flow.py", source, "app.flow", "src")
            self.assertIn("app/prices.py", own)
            self.assertEqual("prices.py" in own, source == "import indirect")

    def test_other_layouts(self):
        for name in ["shop/__init__.py", "shop/flows/__init__.py", "shop/rates.json", "lib/tax.py", "secret.json"]:
            self.write(name)
        own = self.named("shop/flows/pay.py", "from .. import x", "shop.flows.pay", ".")
        self.assertEqual(["shop/rates.json"], [name for name in own if name.endswith(".json")])
        self.named("jobs/pay.py", "from lib.tax import x", "jobs.pay", ".")
        self.named("shop/queue.py", "", "shop.queue", ".")
        self.named("shop/shop.py", "from shop.flows import pay", "shop.shop", ".")
        self.write("src/app/prices.py")
        self.assertIn("app/prices.py", self.named("handler.py", "import app.prices", "handler", "."))

    def test_a_src_beside_the_handler_s_folder_is_deployed_only_if_it_is_imported(self):
        self.write("src/site_app/__init__.py")
        self.write("src/site_app/account.json")
        self.assertEqual(set(self.named("flows/pay.py", "import json", "pay", "flows")), {"pay.py"})
        for source in ["import json, site_app", "from site_app import x", "import_module('site_app.x')"]:
            self.assertIn("site_app/account.json", self.named("flows/pay.py", source, "pay", "flows"))

    def test_a_project_that_is_itself_a_package_leaves_its_neighbours_and_settings_out(self):
        self.write("__init__.py")
        for name in ("../neighbour.py", "prod.env", "keys/account.json"):
            self.write(name)
        own = self.named("handler.py", "from . import x", "my café.handler", "..")
        self.assertEqual(set(own), {"my café/__init__.py", "my café/handler.py"})

    def test_a_name_that_cannot_be_imported_is_refused(self):
        for entry in ["json.py", "my.flow.py"]:
            self.write(entry)
            self.refused(entry, "call it handler.py", entry=entry)
        self.write("src/email/flow.py", "from . import x")
        self.refused("`email`", "rename", entry="src/email/flow.py")
