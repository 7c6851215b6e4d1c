"""`python -m causalcli`."""

from causalcli.cli import main

if __name__ == "__main__":
    main()
