"""Builds and runs the curve fit against the package."""

from pathlib import Path

from conan import ConanFile
from conan.tools.build import can_run
from conan.tools.cmake import CMake, cmake_layout

ROOT = Path(__file__).resolve().parents[3]


class Host(ConanFile):
    settings = "os", "arch", "compiler", "build_type"
    generators = "CMakeToolchain", "CMakeDeps"

    def requirements(self) -> None:
        self.requires(self.tested_reference_str)

    def layout(self) -> None:
        cmake_layout(self)

    def build(self) -> None:
        cmake = CMake(self)
        source = (ROOT / "examples/curve_fit.cpp").as_posix()
        cmake.configure({"SOURCE": source}, build_script_folder=ROOT / "tests/project/host")
        cmake.build()

    def test(self) -> None:
        if can_run(self):
            self.run(str(Path(self.cpp.build.bindir).resolve() / "host"), env="conanrun")
