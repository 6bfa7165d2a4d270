"""Print each missing library that the packages in `sys.argv` import. Runs in an image or a venv.

Imports inside functions count, since wordfleet defers most of its imports.
"""

import ast
import sys
from importlib import import_module
from pathlib import Path

imported_modules = set()
for package in sys.argv[1:]:
    for path in Path(import_module(package).__file__).parent.rglob("*.py"):
        if "dashboards" in path.parts:  # Only developers run their source.
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported_modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported_modules.add(node.module)
assert len(imported_modules) > 20

missing_modules = set()
for name in sorted(imported_modules):
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        missing_modules.add(error.name.partition(".")[0])
print(*sorted(missing_modules))
