"""A disk that goes bad on request, for one process and its children. See slow_disk.c."""
import pytest

from harness import BUILD, SANITIZED


class Disk:
    def __init__(self, shop, name="disk", fault=None, links=True):
        if SANITIZED:
            pytest.skip("a sanitizer must be the first library")
        self.control = shop.folder / f"{name}.fault"
        self.env = {"LD_PRELOAD": str(BUILD / "tests/system/slow_disk.so"),
                    "DISK_FAULT": str(self.control)}
        if not links:
            self.env.update(DISK_LINKS_NONE="1", DISK_NAMES_ALL="1")
        if fault:
            self.spoil(fault)

    def spoil(self, fault):
        draft = self.control.with_suffix(".draft")
        draft.write_text(fault)
        draft.rename(self.control)

    def mend(self):
        self.control.unlink(missing_ok=True)

    def has_struck(self):
        """For a fault that happens once."""
        return not self.control.exists()
