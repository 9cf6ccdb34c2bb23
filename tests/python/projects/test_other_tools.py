import json
import os

from support import NATIVE, Case, header

POETRY = '[tool.poetry]\nname = "flow"\nversion = "1.0"\n[tool.poetry.dependencies]\npython = "^3.11"\n'


def locked(name, version, hash=None, more=""):
    files = f'files = [{{ file = "any", hash = "{hash}" }}]' if hash else ""
    return f'[[package]]\nname = "{name}"\nversion = "{version}"\n{files}\n{more}\n'


class Requirements(Case):
    def test_includes_constraints_folders_and_indexes(self):
        private = self.index("private", login="me:word")
        private.add("billing", "1.0")
        for name, version in [("a", "1.0"), ("a", "2.0"), ("common", "9.0"), ("unused", "1.0")]:
            self.public.add(name, version)
        module = self.library("libs/common", "common")
        self.write("pyproject.toml", header())
        index = f"--extra-index-url {private.url.replace('//', '//me:word@')}"
        lines = f"{index}\r\n-r more/base.txt  # Common\r\n-e ./libs/common\r\nbilling\r\n"
        self.write("requirements.txt", lines.encode("utf-16"))
        self.write("more/base.txt", "\ufeff-c limits.txt\na")
        limits = self.write("more/limits.txt", "a<2\nunused==1.0")
        self.assertEqual(self.versions(), {"a": "1.0", "billing": "1.0", "common": "1.0"})
        self.assertEqual(self.sources.own["common/__init__.py"], module)
        self.assertIn(limits, self.sources.inputs)
        limits.unlink()
        self.refused("limits.txt", "base.txt includes")

    def test_hashes_are_checked(self):
        hash = self.public.add("a", "1.0")
        self.write("requirements.txt", f"a==1.0 \\\n    --hash=sha256:{'0' * 64}\n")
        self.refused("hash of a-1.0", "requirements.txt")
        self.write("requirements.txt", f"a==1.0 \\\n    --hash=sha256:{'0' * 64} \\\n    --hash={hash}\n    # via b\n")
        self.assertEqual(self.versions(), {"a": "1.0"})

    def test_hashes_are_checked_where_the_index_gives_none(self):
        hashes = [self.public.add("a", "1.0", tag=NATIVE), self.public.add("a", "1.0")]
        self.public.has_hashes = False
        for name, data in self.public.files.items():
            self.write(f"wheels/{name}", data)
        for options in ["", "--no-index\n-f wheels\n"]:
            self.write("requirements.txt", f"{options}a==1.0 --hash=sha256:{'0' * 64}")
            self.refused("hash of a-1.0")
            self.write("requirements.txt", f"{options}a==1.0 --hash={hashes[0]} --hash={hashes[1]}")
            self.assertEqual(self.versions(), {"a": "1.0"})

    def test_its_own_index_beats_pip_s_and_uv_s(self):
        private = self.index("private")
        private.add("a", "1.0")
        self.public.add("a", "2.0")
        os.environ["PIP_INDEX_URL"] = os.environ["UV_DEFAULT_INDEX"]
        self.write("requirements.txt", f"-i {private.url}\na")
        self.assertEqual(self.versions(), {"a": "1.0"})

    def test_a_file_that_is_not_for_the_handler_does_not_stop_the_build(self):
        self.public.add("a", "1.0")
        self.public.add("numbers", "1.0", tag=NATIVE)
        self.write("requirements.txt", "numbers")
        self.write("handler.py", "import json, helper\nfrom stepwell import handler")
        self.write("helper.py")
        self.assertEqual(self.versions(), {})
        self.mentions(self.notes, "no packages are deployed", "numbers")
        self.write("helper.py", "import a")
        self.refused("numbers", "native code")
        self.write("pyproject.toml", header("a"))
        self.assertEqual(self.versions(), {"a": "1.0"})


class Poetry(Case):
    def test_tables_and_lock(self):
        private = self.index("private", login="me:word")
        os.environ.update(POETRY_HTTP_BASIC_CORP_USERNAME="me", POETRY_HTTP_BASIC_CORP_PASSWORD="word")
        private.add("billing", "1.0")
        hash, _ = (self.public.add("a", version, "bonus; extra == 'more'") for version in ("1.1", "1.2"))
        for name, version in [("a", "2.0"), ("bonus", "1.0"), ("billing", "9.0"), ("common", "9.0")]:
            self.public.add(name, version)
        self.library("../common", "common")
        url, commit = self.commit("locked")
        self.commit("later")
        manifest = f"""{POETRY}
            a = {{ version = "^1.0", extras = ["more"] }}
            billing = {{ version = "*", source = "corp" }}
            common = {{ path = "../common", develop = true }}
            tool = {{ git = "{url}", branch = "main" }}
            old = {{ version = "*", python = "<3.12" }}
            optional = {{ version = "*", optional = true }}
            [tool.poetry.group.dev.dependencies]
            pytest = "*"
            [[tool.poetry.source]]
            name = "corp"
            url = "{private.url}"
            priority = "explicit"
        """
        self.write("pyproject.toml", manifest)
        self.gather()
        origins = lambda: [self.origin(name) for name in ("a", "bonus", "billing", "common", "tool")]  # noqa: E731
        self.assertEqual(origins(), ["public 1.2", "public 1.0", "private 1.0", "folder", "later"])

        git = f'source = {{ type = "git", url = "{url}", reference = "main", resolved_reference = "{commit}" }}'
        lock = [
            locked("a", "1.1", hash, "markers = \"python_version >= '3.12'\""),
            locked("a", "1.2", None, "markers = \"python_version < '3.12'\""),
            locked("bonus", "1.0"),
            locked(
                "billing", "1.0", None, f'source = {{ type = "legacy", url = "{private.url}", reference = "corp" }}'
            ),
            locked("common", "1.0", None, 'source = { type = "directory", url = "../common" }'),
            locked("tool", "1.0", None, git),
        ]
        self.write("poetry.lock", "".join(lock))
        self.gather()
        self.assertEqual((origins(), self.notes), (["public 1.1", "public 1.0", "private 1.0", "folder", "locked"], ""))
        self.write("pyproject.toml", manifest.replace("^1.0", "^2.0"))
        self.refused("poetry.lock is out of date", "a 2.0 in place of 1.1", "poetry lock")

    def test_alternatives_and_tables_that_standard_dependencies_supersede(self):
        for version in ("1.0", "2.0", "3.0", "4.0"):
            self.public.add("a", version)
        self.write("pyproject.toml", POETRY + 'a = "^1.0 || ^3.0"')
        self.assertEqual(self.versions(), {"a": "3.0"})
        self.write("poetry.lock", locked("a", "1.0"))
        self.assertEqual(self.versions(), {"a": "1.0"})
        self.public.add("b", "1.0")
        self.write("pyproject.toml", POETRY + 'absent = "*"\n[project]\ndependencies = ["a", "b"]')
        self.assertEqual(self.versions(), {"a": "1.0", "b": "1.0"})
        self.mentions(self.notes, "poetry.lock is out of date", "b 1.0")

    def test_uv_s_files_beside_the_tables(self):
        private = self.index("private")
        for index, version in [(private, "1.0"), (private, "2.0"), (self.public, "9.0")]:
            index.add("a", version)
        self.write("pyproject.toml", POETRY + 'a = "*"')
        self.write("uv.toml", f'[[index]]\nurl = "{private.url}"')
        self.assertEqual(self.versions(), {"a": "2.0"})
        self.write("uv.lock", 'version = 1\nrequires-python = ">=3.11"')
        self.assertEqual((self.versions(), self.notes), ({"a": "2.0"}, ""))
        self.write("poetry.lock")
        self.assertEqual(self.versions(), {"a": "2.0"})
        self.mentions(self.notes, "poetry.lock is out of date, so the build uses a 2.0", "poetry lock")
        self.write("poetry.lock", locked("a", "1.0"))
        self.assertEqual((self.versions(), self.notes), ({"a": "1.0"}, ""))

    def test_pip_s_extra_index_does_not_outbid_a_source(self):
        private = self.index("private")
        private.add("a", "1.0")
        self.public.add("a", "9.0")
        os.environ["PIP_EXTRA_INDEX_URL"] = self.public.url
        self.write("pyproject.toml", f'{POETRY}a = "*"\n[[tool.poetry.source]]\nname = "corp"\nurl = "{private.url}"')
        self.assertEqual(self.versions(), {"a": "1.0"})

    def test_sources_beside_standard_dependencies(self):
        private = self.index("private")
        private.add("a", "1.0")
        for name in ("a", "b", "common"):
            self.public.add(name, "9.0")
        self.library("../common", "common")
        tables = f"""[tool.poetry]
            dependencies = {{ common = {{ path = "../common" }} }}
            source = [{{ name = "corp", url = "{private.url}" }}]"""
        self.write("pyproject.toml", header("a", "common", more=tables))
        self.gather()
        self.assertEqual([self.origin("a"), self.origin("common")], ["private 1.0", "folder"])
        self.write("pyproject.toml", header("b", more=tables))
        self.refused("cannot be resolved")
        self.assertEqual(self.public.asked, [])

    def test_a_source_that_only_poetry_reads_is_not_replaced(self):
        self.public.add("inner", "9.0")
        self.library("../inner", "inner")
        self.library("../outer", "outer", "inner")
        with (self.top / "outer/pyproject.toml").open("a") as manifest:
            manifest.write('[tool.poetry.dependencies]\ninner = { path = "../inner" }')
        self.write("pyproject.toml", header("outer", more='[tool.uv.sources]\nouter = { path = "../outer" }'))
        self.refused("inner", "only Poetry reads")
        self.write("pyproject.toml", POETRY + 'outer = { path = "../outer" }')
        self.gather()
        self.assertEqual(self.origin("inner"), "folder")


class OtherLocks(Case):
    def test_their_versions_hold(self):
        hash = self.public.add("a", "1.0")
        self.public.add("a", "2.0")
        self.write("pyproject.toml", header("a"))
        for name, text in {
            "pylock.toml": '[[packages]]\nname = "a"\nversion = "1.0"',
            "Pipfile.lock": json.dumps({"default": {"a": {"version": "==1.0", "hashes": [hash]}}}),
            "pdm.lock": locked("a", "1.0", hash),
        }.items():
            lock = self.write(name, text)
            self.assertEqual(self.versions(), {"a": "1.0"}, name)
            lock.unlink()

    def test_one_that_is_left_over_does_not_stop_the_build(self):
        self.public.add("a", "2.0")
        self.write("pyproject.toml", header("a>1"))
        self.write("poetry.lock", locked("a", "1.0"))
        self.assertEqual(self.versions(), {"a": "2.0"})
        self.mentions(self.notes, "poetry.lock is out of date", "a 2.0 in place of 1.0")

    def test_a_stale_lock_does_not_excuse_a_version_that_the_indexes_lack(self):
        self.public.add("shop", "1.0", "billing")
        self.public.add("billing", "9.0")
        self.public.add("new", "1.0", "billing>1")
        self.write("pdm.lock", locked("shop", "1.0") + locked("billing", "1.0"))
        for dependency in ("billing", "shop"):
            self.write("pyproject.toml", header(dependency, "new"))
            self.refused("pdm.lock has a version that the build's indexes lack", "billing==1.0")
        self.public.add("billing", "1.0")
        self.assertEqual(self.versions(), {"shop": "1.0", "billing": "9.0", "new": "1.0"})

    def test_what_cannot_be_honoured_is_refused(self):
        self.public.add("a", "1.0")
        self.write("Pipfile", '[packages]\na = "*"')
        self.refused("Pipfile", "pipenv requirements")
        self.write("pyproject.toml", header("a", more='[[tool.pdm.source]]\nname = "corp"\nurl = "http://127.0.0.1:1"'))
        self.refused("`corp`", "tool.uv.index")
        self.write("pyproject.toml", header("a"))
        self.write("pdm.lock", locked("a", "1.0", None, 'path = "../a"'))
        self.refused("pdm.lock takes a from a folder")
