from anytimerec.cli.main import main

main()
