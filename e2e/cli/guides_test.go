package cli

import "testing"

func TestOwnersPage(t *testing.T) {
	newShell(t).follow("owners.md")
}

func TestPlacementPage(t *testing.T) {
	newShell(t).follow("placement.md")
}

func TestSharesPage(t *testing.T) {
	newShell(t).follow("shares.md")
}

func TestREADME(t *testing.T) {
	newShell(t).follow("../README.md")
}

func TestPoolsPage(t *testing.T) {
	newShell(t).follow("pools.md")
}
