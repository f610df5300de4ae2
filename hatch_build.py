"""The build hook that adds the native library to a wheel, if there is a compiler."""

import contextlib
import runpy
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeLibrary(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        package = Path(self.root, "ssvmjax", "native")
        compile_libraries = runpy.run_path(str(package / "build.py"))["compile_libraries"]
        try:
            libraries = compile_libraries(Path(self._folder.name))
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"ssvmjax will run on JAX alone: no native library ({error})")
            return
        # An editable install, and any Python that starts in a clone, imports the source itself.
        with contextlib.suppress(OSError):
            for library in libraries:
                (package / library.name).unlink(missing_ok=True)  # a process may have it open
                shutil.copy(library, package)
        if version != "editable":
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")
            build_data["force_include"] |= {str(v): f"ssvmjax/native/{v.name}" for v in libraries}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
