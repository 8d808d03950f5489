from kbctl.cli.main import main

main()
