"""One module for each area, with a generator `cases(setting: Setting) -> Iterator[Case]`."""
