from probewise.cli.main import main

main()
