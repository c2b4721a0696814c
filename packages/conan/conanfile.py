"""xgrad for Conan 2: conan create packages/conan"""

import re
from pathlib import Path

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout
from conan.tools.files import copy


class Xgrad(ConanFile):
    name = "xgrad"
    description = "Fused automatic differentiation for C++20"
    license = "MIT"
    package_type = "header-library"
    settings = "os", "arch", "compiler", "build_type"

    def root(self) -> Path:
        return Path(self.recipe_folder).parents[1]

    def set_version(self) -> None:
        header = (self.root() / "include/xgrad/core/version.hpp").read_text()
        self.version = re.findall(r'XGRAD_VERSION "(.*)"', header)[0]

    def export_sources(self) -> None:
        for pattern in ("CMakeLists.txt", "LICENSE", "cmake/*", "include/*", "runtime/*"):
            copy(self, pattern, self.root(), self.export_sources_folder, excludes="build/*")

    def requirements(self) -> None:
        self.requires("xtensor/[>=0.24 <0.28]")
        self.requires("xsimd/[>=8 <15]")
        self.requires("nlohmann_json/[>=3.11 <4]")
        self.requires("openblas/[>=0.3.21 <1]")

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def layout(self) -> None:
        cmake_layout(self)

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables.update(BUILD_TESTING=False, XGRAD_BUILD_EXAMPLES=False)
        toolchain.generate()

    def build(self) -> None:
        CMake(self).configure()

    def package(self) -> None:
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder) / "licenses")

    def package_id(self) -> None:
        self.info.clear()

    def package_info(self) -> None:
        # xgrad's own CMake package defines xgrad::runtime and the optional parts.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["share/cmake/xgrad"]
        self.cpp_info.bindirs = []
        self.cpp_info.libdirs = []
