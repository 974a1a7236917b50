from demoreel.cli.main import main

main()
