from resolving.native import PINS
from support import NATIVE, Case, header

OURS, CORE = PINS["pydantic"], PINS["pydantic-core"]


class Native(Case):
    def test_it_is_named_with_its_dependents_and_no_old_version_is_taken(self):
        self.public.add("reports", "1.0", "frames")
        self.public.add("frames", "1.0", "numbers")
        self.public.add("deeper", "1.0", tag=NATIVE)
        self.public.add("numbers", "0.1")
        self.public.add("numbers", "2.0", "deeper", tag=NATIVE)
        self.write("pyproject.toml", header("reports"))
        self.refused("numbers 2.0, which is needed by reports -> frames, has native code", "in a worker")

    def test_it_is_left_out_if_only_pydantic_ai_needs_it(self):
        self.public.add("pydantic-ai-slim", "1.0", "tokens")
        self.public.add("tokens", "1.0", tag=NATIVE)
        self.write("pyproject.toml", header("pydantic-ai-slim", more='[tool.uv]\nconstraint-dependencies = ["tokens"]'))
        self.assertEqual(self.versions(), {"pydantic-ai-slim": "1.0"})
        self.mentions(self.notes, "left out: tokens")
        self.write("pyproject.toml", header("pydantic-ai-slim", "tokens"))
        self.refused("tokens 1.0 has native code")

    def test_edition_1_passes_over_a_version_without_a_wheel(self):
        self.public.add("numbers", "1.0")
        self.public.files["numbers-2.0.tar.gz"] = b"This cannot be built."
        self.write("pyproject.toml", header("numbers"))
        self.assertEqual(self.versions(), {"numbers": "1.0"})
        self.mentions(self.notes, "newest wheels: numbers 1.0")
        self.edition = 2
        self.refused("numbers", "2.0")

    def test_a_pure_wheel_of_the_same_version_is_taken(self):
        self.public.add("numbers", "2.0", tag=NATIVE)
        self.public.add("numbers", "2.0")
        self.write("pyproject.toml", header("numbers", more='[tool.uv]\noverride-dependencies = ["numbers==2.0"]'))
        self.mentions((self.gather().packages / "numbers-2.0.dist-info/WHEEL").read_text(), "py3-none-any")


class Pydantic(Case):
    def add_pydantic(self, version, core, *more):
        hash = self.public.add("pydantic-core", core, tag=NATIVE)
        return self.public.add("pydantic", version, f"pydantic-core=={core}", *more), hash

    def setUp(self):
        super().setUp()
        self.public.add("pydantic", "1.10")
        self.public.add("typing-extensions", "1.0")
        self.public.add("sdk", "1.0", "pydantic<3")
        self.hashes = self.add_pydantic("2.1", "2.1", "typing-extensions")

    def publish_ours(self):
        self.add_pydantic(OURS, CORE, "typing-extensions>=2")
        self.add_pydantic("2.999", "2.999")
        self.public.add("typing-extensions", "2.0")
        self.public.add("sdk", "2.0", "pydantic<3")

    def test_the_matching_versions_are_chosen_without_their_libraries(self):
        self.publish_ours()
        for version in (PINS["jiter"], "999"):
            self.public.add("jiter", version, tag=NATIVE)
        self.write("pyproject.toml", header("sdk", "jiter"))
        self.assertEqual((self.versions(), self.notes), (PINS | {"sdk": "2.0", "typing-extensions": "2.0"}, ""))
        self.assertEqual([path.name for path in (self.sources.packages / "pydantic_core").iterdir()], ["__init__.py"])
        self.write("pyproject.toml", header("pydantic<2.2"))
        self.refused(f"only pydantic {OURS}", "pydantic<2.2")
        self.write("pyproject.toml", header("sdk", "pydantic<2"))
        self.assertEqual(self.versions(), {"pydantic": "1.10", "sdk": "2.0"})

    def test_a_lock_s_version_is_replaced_where_the_ranges_allow(self):
        self.write("pyproject.toml", header("sdk"))
        self.lock()
        self.publish_ours()
        wanted = {"sdk": "1.0", "pydantic": OURS, "pydantic-core": CORE, "typing-extensions": "2.0"}
        self.assertEqual(self.versions(), wanted)
        self.mentions(self.notes, "uv.lock", f"pydantic {OURS} in place of 2.1", "typing-extensions 2.0 in place")

    def test_no_other_locked_package_moves_to_make_room(self):
        self.public.add("sdk", "1.5", "pydantic<2.2")
        self.write("pyproject.toml", header("sdk"))
        self.lock()
        self.publish_ours()
        self.refused(f"only pydantic {OURS}", "sdk")

    def test_frozen_requirements_are_a_lock_and_a_lone_pin_is_a_range(self):
        self.publish_ours()
        pins = f"pydantic==2.1 --hash={self.hashes[0]}\npydantic_core==2.1 --hash={self.hashes[1]}\n"
        self.write("requirements.txt", f"{pins}sdk==1.0\ntyping_extensions==1.0")
        self.assertEqual(self.versions()["pydantic"], OURS)
        self.mentions(self.notes, "requirements.txt", f"pydantic {OURS} in place of 2.1")
        self.write("requirements.in", "pydantic<2.2")
        self.refused(f"only pydantic {OURS}")
        self.write("requirements.txt", "pydantic==2.1")
        self.refused(f"only pydantic {OURS}")
