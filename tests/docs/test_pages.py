"""The manual's links, and its snippets against the packed SDKs and clients. scripts/check-packages runs this."""

import json
import os
import re
import shutil
import subprocess
import tomllib
import unittest
from pathlib import Path

from manual import FENCE, PAGES, ROOT, blocks

INSTALLED, HERE = Path(os.environ["INSTALLED"]), Path(__file__).parent


def snippets(language):
    """Each with a name that says where it is."""
    for page in PAGES:
        for number, block in enumerate(blocks(page), 1):
            if block.language == language:
                yield f"{page.stem.lower().replace('-', '_')}_{number}", block.text


def prose(page):
    return FENCE.sub("", page.read_text())


class PagesTest(unittest.TestCase):
    def compiles(self, files, *command, **variables):
        self.assertTrue(files)
        for name, text in files.items():
            (INSTALLED / name).parent.mkdir(exist_ok=True)
            (INSTALLED / name).write_text(text)
        ran = subprocess.run(command, cwd=INSTALLED, env=os.environ | variables, capture_output=True, text=True)
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)

    def test_typescript_compiles(self):
        def whole(text):
            if not re.search("export default|@stepwell/(client|testing)", text):
                text = f"export default handler(async (ctx) => {{\n{text}}});"
            return text if "import " in text else f'import {{ ensureOk, handler }} from "@stepwell/sdk";\n{text}'

        files = {f"{name}.ts": whole(text) for name, text in snippets("ts")}
        flags = ["--noEmit", "--strict", "--target", "es2024", "--lib", "es2024,webworker", "--module", "nodenext"]
        # The AI SDK's declarations need Node's. scripts/check-packages checks our own without this flag.
        flags.append("--skipLibCheck")
        self.compiles(files, ROOT / "node_modules/.bin/tsc", *flags, HERE / "given.d.ts", *files)

    def test_python_has_its_types_right(self):
        files = {f"{name}.py": f"from given import *\n{text}" for name, text in snippets("python")}
        shutil.copy(HERE / "given.py", INSTALLED)
        # The vendors' SDKs are not installed here. The suite runs code that uses them.
        vendors = "boto3.*,google.*,openai.*,stripe.*,twilio.*"
        (INSTALLED / "mypy.ini").write_text(f"[mypy]\n[mypy-{vendors}]\nignore_missing_imports = True\n")
        self.compiles(files, "venv/bin/mypy", "--strict", "--follow-imports", "silent", *files)

    def test_rust_compiles(self):
        def whole(text):
            if "#[handler]" not in text:
                last = "Ok(String::new())" if text.endswith(";\n") else ""
                text = f"#[handler]\nasync fn fragment(ctx: Context, order: Order) -> Result<String> {{\n{text}{last}}}"
            given = f"#[path = {json.dumps(str(HERE / 'given.rs'))}]\nmod given;\nuse given::*;"
            return f"#![allow(unused)]\n{given}\n{text}\nfn main() {{}}"

        files = {f"examples/{name}.rs": whole(text) for name, text in snippets("rust")}
        macros, sdk = (next(INSTALLED.glob(f"stepwell-sdk-{start}*")).name for start in ["macros", "[0-9]"])
        files["Cargo.toml"] = f"""
            package = {{ name = "snippets", edition = "2024" }}
            dependencies = {{ serde = "1", stepwell-sdk.path = "{sdk}" }}
            patch.crates-io.stepwell-sdk-macros.path = "{macros}"
        """
        shutil.copy(ROOT / "Cargo.lock", INSTALLED)
        kept = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).absolute() / "tmp/snippets"
        self.compiles(files, "cargo", "check", "--examples", "--target", "wasm32-wasip2", CARGO_TARGET_DIR=str(kept))

    def test_c_builds(self):
        for name, text in snippets("c"):
            files = {f"{name}/handler.c": text, f"{name}/handler.toml": f"name = '{name}'\nlanguage = 'c'"}
            self.compiles(files, ROOT / "target/release/stepwell", "build", name)

    def test_data_parses_and_no_snippet_is_of_a_kind_that_nothing_checks(self):
        for language, parse in [("json", json.loads), ("toml", tomllib.loads)]:
            for name, text in snippets(language):
                self.assertTrue(parse(text), name)
        kinds = {block.language for page in PAGES for block in blocks(page)}
        self.assertLessEqual(kinds, {"", "text", "sh", "sql", "json", "toml", "ts", "python", "rust", "c"})

    def test_each_link_leads_somewhere_and_the_readme_names_each_page(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
                target = page.parent / (path or page.name)
                self.assertTrue(target.exists(), f"{page.name} links to {path}")
                if anchor:
                    headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
                    anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                    self.assertIn(anchor, anchors, f"{page.name} links to {path}")
        for page in PAGES[1:-1]:
            self.assertIn(f"(docs/{page.name})", PAGES[0].read_text())
