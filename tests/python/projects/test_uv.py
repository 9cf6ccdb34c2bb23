import os
from unittest import mock

from support import BACKEND, Case, header


class Uv(Case):
    def test_markers_are_the_guest_s_and_only_main_dependencies_are_deployed(self):
        markers = {
            "new": "python_version >= '3.14'",
            "old": "python_version < '3.14'",
            "wasi": "sys_platform == 'wasi' and os_name == 'posix' and platform_machine == 'wasm32'",
            "other": "sys_platform in 'linux darwin emscripten'",
            "bonus": "extra == 'more'",
        }
        self.public.add("web", "1.0", "stepwell", *(f"{name}; {marker}" for name, marker in markers.items()))
        for name in [*markers, "stepwell", "pytest"]:
            self.public.add(name, "1.0")
        groups = '[project.optional-dependencies]\ntest = ["pytest"]\n[dependency-groups]\ndev = ["pytest"]'
        manifest = "\ufeff" + header("web[more]", "stepwell-sdk", more=groups).replace("\n", "\r\n")
        self.write("pyproject.toml", manifest)
        self.assertEqual(set(self.versions()), {"web", "new", "wasi", "bonus"})
        self.assertNotIn("stepwell", str(self.public.asked))

        before = self.sources
        self.write("pyproject.toml", manifest + "[tool.ruff]\nline-length = 99")
        with mock.patch("subprocess.Popen", side_effect=AssertionError("it ran a program")):
            self.assertEqual(self.gather(), before)
        self.write("pyproject.toml", header("web"))
        self.assertNotEqual(self.gather().stamp, before.stamp)
        self.assertFalse((before.packages / "bonus").exists())

    def test_a_path_source_beats_the_index_s_package(self):
        self.public.add("common", "9.0")
        self.public.add("inner", "1.0")
        module = self.library("libs/common", "common", "inner")
        self.write("pyproject.toml", header("common", more='[tool.uv.sources]\ncommon = { path = "libs/common" }'))
        self.assertEqual(self.versions(), {"common": "1.0", "inner": "1.0"})
        self.assertEqual(self.sources.own["common/__init__.py"], module)
        self.write("pyproject.toml", header("common", more='[tool.uv.sources]\ncommon = { path = "libs/gone" }'))
        self.refused("libs/gone")

    def test_the_lock_s_versions_and_hashes_hold(self):
        self.public.add("pinned", "1.0")
        self.write("pyproject.toml", header("pinned>=1.0"))
        self.lock()
        self.public.add("pinned", "2.0")
        self.assertEqual((self.versions(), self.notes), ({"pinned": "1.0"}, ""))
        self.write("pyproject.toml", header("pinned>=0.9"))
        self.public.add("pinned", "1.0", "changed; python_version < '3'")
        self.refused("hash of pinned-1.0", "uv.lock")
        del self.public.files["pinned-1.0-py3-none-any.whl"]
        self.refused("uv.lock", "pinned 2.0 in place of 1.0")

    def test_a_stale_lock_keeps_what_it_can_and_is_reported(self):
        for name in "ab":
            self.public.add(name, "1.0")
        self.write("pyproject.toml", header("a", "b"))
        self.lock()
        for name in "abc":
            self.public.add(name, "2.0")
        self.write("pyproject.toml", header("a", "b>1", "c"))
        os.environ["UV_LOCKED"] = "1"
        self.refused("uv.lock is out of date", "uv lock")
        del os.environ["UV_LOCKED"]
        self.assertEqual(self.versions(), {"a": "1.0", "b": "2.0", "c": "2.0"})
        self.mentions(self.notes, "uv.lock is out of date", "b 2.0 in place of 1.0, c 2.0", "uv lock")
        os.environ["UV_LOCKED"] = "1"
        self.refused("uv.lock is out of date")

    def test_a_lock_that_locks_nothing_is_reported_as_stale(self):
        self.public.add("a", "2.0")
        self.write("pyproject.toml", header("a"))
        empty = ["uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "requirements.lock", "requirements.txt"]
        others = [("uv.lock", "version = 1"), ("Pipfile.lock", "{}"), ("requirements.lock", "-e file:.")]
        for name, content in [*((name, "") for name in empty), *others]:
            with self.subTest(name=name, content=content):
                lock = self.write(name, content)
                self.assertEqual(self.versions(), {"a": "2.0"})
                self.mentions(self.notes, f"{name} is out of date, so the build uses a 2.0")
                with mock.patch.dict(os.environ, UV_LOCKED="1"):
                    self.refused(f"{name} is out of date")
            lock.unlink()
        self.write("requirements.txt", "sphinx==1.0")
        self.assertEqual((self.versions(), self.notes), ({"a": "2.0"}, ""))
        self.write("Pipfile.lock")
        self.refused("Pipfile.lock cannot be read", "pipenv lock")

    def test_a_stale_lock_s_private_package_is_not_replaced(self):
        private = self.index("private")
        private.add("billing", "1.0")
        for name in ("billing", "new"):
            self.public.add(name, "9.0")
        self.write("pyproject.toml", header("billing"))
        with mock.patch.dict(os.environ, UV_INDEX=private.url):
            self.lock()
        self.write("pyproject.toml", header("billing", "new"))
        self.refused("uv.lock takes billing from an index")

    def test_settings_for_the_user_s_own_uv_and_python_are_ignored(self):
        private = self.index("private")
        private.add("a", "1.0", "common; python_version >= '3.14'")
        private.add("a", "2.0")
        for name, data in private.files.items():
            self.write(f"wheels/{name}", data)
        self.library("../common", "common")
        tables = """[tool.uv]
            required-version = "==0.5.0"
            pip = { python-version = "3.9" }
            find-links = ["wheels"]
            constraint-dependencies = ["a<2"]
            sources = { common = { path = "../common" } }"""
        self.write("pyproject.toml", header("a", "common; python_version >= '3.14'", more=tables))
        self.assertEqual(self.versions(), {"a": "1.0", "common": "1.0"})

    def test_a_lock_for_another_python_and_platform_is_completed(self):
        self.public.add("web", "1.0", "cgi; python_version >= '3.14'")
        self.public.add("cgi", "1.0")
        limits = 'requires-python = ">=3.11,<3.14"\n[tool.uv]\nenvironments = ["sys_platform != \'wasi\'"]'
        self.write("pyproject.toml", header("web", more=limits))
        self.write(
            "uv.lock", f'[[package]]\nname = "web"\nversion = "1.0"\nsource = {{ registry = "{self.public.url}" }}'
        )
        self.public.add("web", "2.0")
        self.assertEqual(self.versions(), {"web": "1.0", "cgi": "1.0"})
        self.mentions(self.notes, "also needs cgi 1.0")

    def test_a_workspace_s_sources_lock_constraints_and_overrides_hold(self):
        self.public.add("common", "9.0")
        self.public.add("pinned", "1.0", "forced<2", "limited")
        for name, version in [("forced", "1.0"), ("forced", "2.0"), ("limited", "1.0"), ("limited", "2.0")]:
            self.public.add(name, version)
        module = self.library("../libs/common", "common", "pinned")
        root = self.write(
            "../pyproject.toml",
            """[tool.uv]
            workspace = { members = ["my*", "libs/*"] }
            sources = { common = { workspace = true } }
            constraint-dependencies = ["limited<2"]
            override-dependencies = ["forced==2.0"]""",
        )
        self.write("pyproject.toml", header("common"))
        self.lock()
        self.public.add("pinned", "2.0")
        self.assertEqual(self.versions(), {"common": "1.0", "pinned": "1.0", "forced": "2.0", "limited": "1.0"})
        self.assertEqual((self.sources.own["common/__init__.py"], self.notes), (module, ""))
        wanted = {root, self.top / "uv.lock", self.top / "libs/common/pyproject.toml", module.parent}
        self.assertLessEqual(wanted, set(self.sources.inputs))

        root.with_name("uv.lock").write_text("<<<<<<< HEAD")
        self.refused("uv.lock", "not TOML")
        self.mentions((self.project / ".build/handler.wasm.inputs").read_text(), str(self.top / "uv.lock"))

    def test_git_and_url_sources(self):
        url, _ = self.commit("locked")
        private = self.index("private")
        private.add("linked", "1.0")
        self.public.add("linked", "2.0")
        sources = f"""[tool.uv.sources]
            tool = {{ git = "{url}", branch = "main" }}
            linked = {{ url = "{private.origin}/files/linked-1.0-py3-none-any.whl" }}"""
        self.write("pyproject.toml", header("tool", "linked", more=sources))
        self.lock()
        self.commit("later")
        self.gather()
        self.assertEqual((self.origin("tool"), self.origin("linked"), self.notes), ("locked", "private 1.0", ""))

    def test_a_package_pinned_to_an_index_comes_from_no_other(self):
        private = self.index("private", login="me:word")
        os.environ.update(UV_INDEX_CORP_USERNAME="me", UV_INDEX_CORP_PASSWORD="word")
        self.public.add("billing", "9.0")
        tables = f"""[tool.uv]
            sources = {{ billing = {{ index = "corp" }} }}
            index = [{{ name = "corp", url = "{private.url}", explicit = true }}]"""
        self.write("pyproject.toml", header("billing", more=tables))
        self.refused("billing")
        private.add("billing", "1.0")
        self.gather()
        self.assertEqual((self.origin("billing"), self.public.asked), ("private 1.0", []))

    def test_pip_s_settings_choose_the_index_unless_uv_has_its_own(self):
        mirror, extra = self.index("mirror", login="me:word"), self.index("extra")
        for index, name, version in [(mirror, "a", "2"), (extra, "a", "1"), (extra, "b", "1"), (self.public, "a", "3")]:
            index.add(name, version)
        del os.environ["UV_DEFAULT_INDEX"]
        settings = f"[global]\nindex-url = {mirror.url.replace('//', '//me:word@')}\nfind-links = /absent"
        os.environ.update(PIP_CONFIG_FILE=str(self.write("../pip.conf", settings)), PIP_EXTRA_INDEX_URL=extra.url)
        self.write("pyproject.toml", '[project]\ndependencies = ["a", "b"]')
        self.assertEqual(self.versions(), {"a": "2", "b": "1"})
        self.write("../config/uv/uv.toml", f'[[index]]\nurl = "{self.public.url}"\ndefault = true')
        del os.environ["PIP_EXTRA_INDEX_URL"]
        self.write("pyproject.toml", header("a"))
        self.assertEqual(self.versions(), {"a": "3"})

    def test_each_change_of_where_packages_come_from_is_followed(self):
        self.public.add("a", "1.0")
        extra, wheels = self.index("extra"), self.index("wheels")
        extra.add("a", "1.0")
        os.environ["PIP_CONFIG_FILE"] = str(self.write("../pip.conf"))
        self.write("pyproject.toml", header("a"))
        self.gather()
        self.assertEqual(self.origin("a"), "public 1.0")
        self.write("../pip.conf", f"[global]\nextra-index-url = {extra.url}")
        self.gather()
        self.assertEqual(self.origin("a"), "extra 1.0")

        self.write("../pip.conf", f"[global]\nfind-links = {self.write('../empty/README').parent}")
        self.gather()
        os.environ["UV_FIND_LINKS"] = str(self.project / "wheels")
        for wheels.name in ("first", "rebuilt"):
            wheels.add("a", "2.0")
            self.write("wheels/a-2.0-py3-none-any.whl", *wheels.files.values())
            self.gather()
            self.assertEqual(self.origin("a"), f"{wheels.name} 2.0")

    def test_a_member_without_a_source_is_not_replaced(self):
        self.public.add("common", "9.0")
        self.library("libs/common", "common")
        self.write("pyproject.toml", header("common", more='[tool.uv.workspace]\nmembers = ["libs/*"]'))
        self.refused("common is the workspace's member", "workspace = true")

    def test_requirements_beside_the_dependencies_are_their_lock(self):
        private = self.index("private")
        private.add("billing", "1.0")
        for name, version in [("a", "1.0"), ("a", "2.0"), ("billing", "9.0"), ("unused", "1.0")]:
            self.public.add(name, version)
        self.write("pyproject.toml", header("a", "billing"))
        self.write("requirements.txt", f"--extra-index-url {private.url}\na==1.0\nbilling==1.0\nunused==1.0")
        self.assertEqual((self.versions(), self.notes), ({"a": "1.0", "billing": "1.0"}, ""))
        self.library("libs/money", "billing")
        self.write("requirements.txt", "a==1.0\n-e ./libs/money")
        self.refused("requirements.txt takes billing from a folder")
        self.write("requirements.txt", "unused==1.0\na @ file:///conda/a_1620240208055/work")
        self.assertEqual((self.versions(), self.notes), ({"a": "2.0", "billing": "9.0"}, ""))

    def test_a_folder_that_is_no_package_and_the_sdk_s_folder(self):
        self.write("../plain/pyproject.toml", header(name="plain", more="[tool.uv]\npackage = false"))
        module = self.write("../plain/helpers.py")
        self.write("../plain/tests/test_helpers.py")
        self.write(".build/sdk/pyproject.toml", header(name="stepwell-sdk") + BACKEND)
        sources = '[tool.uv.sources]\nplain = { path = "../plain" }\nstepwell-sdk = { path = ".build/sdk" }'
        self.write("pyproject.toml", header("plain", "stepwell-sdk", more=sources))
        self.assertEqual(self.gather().own, {"handler.py": self.project / "handler.py", "helpers.py": module})

    def test_mistakes_are_named(self):
        for manifest, parts in [
            ("[project", ["pyproject.toml", "not TOML"]),
            ('[project]\ndependencies = "httpx"', ["must be a list"]),
            (header("httpx >> 1"), ["invalid entry", "httpx >> 1"]),
            (header("absent"), ["cannot be resolved", "absent"]),
        ]:
            self.write("pyproject.toml", manifest)
            self.refused(*parts)
