"""`python -m gradgram` is the command line."""

from gradgram.cli.main import main

if __name__ == "__main__":
    main()
