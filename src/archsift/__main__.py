from archsift.cli import main

main()
