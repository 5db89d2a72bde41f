from widedeep.cli.main import main

main()
