"""`python -m probworks.cli`, for jobs that know the interpreter but not where scripts are."""

from .main import main

main()
