from tiebreak.cli.main import main

main()
