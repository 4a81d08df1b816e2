// Cosmos runs NVIDIA's Cosmos world models.
package main

import (
	"os"

	"cosmos/internal/cli"
)

func main() { os.Exit(cli.Main()) }
