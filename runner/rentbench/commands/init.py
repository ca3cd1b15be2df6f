"""`rentbench init`."""

from pathlib import Path

from ..plugins.plugin_utils.config.catalogue import COLLECTION
from ..plugins.plugin_utils.files import write_text


def write_examples(folder: Path) -> None:
    """Copy the shipped inventories and studies. A file that exists is kept."""
    for source in sorted((*COLLECTION.glob("inventory/*/*.yml"), *COLLECTION.glob("studies/*.yml"))):
        target = folder / source.relative_to(COLLECTION)
        print(f"{'kept ' if target.exists() else 'wrote'} {target}")
        if not target.exists():
            write_text(target, source.read_text(encoding="utf-8"))
    print(f"\nTry it on this computer:  rentbench run -i {folder / 'inventory/local'}")
    print(
        f"For a rented machine, put its address in its GPU type's file, such as {folder / 'inventory/h100/hosts.yml'}."
    )
