import sys

from recordcache.cli import main

sys.exit(main())
