import sys
from pathlib import Path

if __name__ == "__main__":
    # `python -m` puts the user's folder first, where a methods.py would hide our package.
    sys.path.insert(0, str(Path(__file__).parent.parent))

    from harness.cli import main

    main()
