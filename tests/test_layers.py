"""import-linter cannot tell `cnfmce._kernels` from the package itself, so this checks that part."""

import ast

from support import ROOT


def imports_the_package(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module == "cnfmce" or node.level):
            return True
        if isinstance(node, ast.Import) and any(name.name == "cnfmce" for name in node.names):
            return True
    return False


def test_only_the_commands_import_the_public_package():
    files = filter(imports_the_package, ROOT.glob("cnfmce/**/*.py"))
    assert {file.relative_to(ROOT).parts[1] for file in files} == {"_cli"}
