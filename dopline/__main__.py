from dopline.cli import main

raise SystemExit(main())
