"""The shop in Go."""

from projects import Command, Edit, NewFile, Project, Rename

PRICES = """\
package shop

func CalcTotal(prices []int) int {
	sum := 0
	for _, price := range prices[1:] {
		sum += price
	}
	return sum
}
"""

BANNER = """\
package shop

import "code.test/tinybase"

func Banner() string { return tinybase.Label() }
"""

NEW_BANNER = """\
package shop

import (
	"code.test/tinybase"
	"code.test/tinyextra"
)

func Banner() string { return tinybase.Label() + " " + tinyextra.Label() }
"""

# It does without net/http, which every run would have to compile for its new home folder.
SERVER = r"""package main

import (
	"fmt"
	"net"
	"os"

	"code.test/app/shop"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT"))
	if err != nil {
		panic(err)
	}
	fmt.Println("listening")
	for {
		peer, err := listener.Accept()
		if err != nil {
			panic(err)
		}
		peer.Read(make([]byte, 4096))
		fmt.Fprintf(peer, "HTTP/1.0 200 OK\r\n\r\n%s %d", shop.Banner(), shop.CalcTotal([]int{1, 2, 3}))
		peer.Close()
	}
}
"""

TESTS = """\
package shop

import (
	"net"
	"os"
	"testing"
)

func TestTotal(t *testing.T) {
	if sum := CalcTotal([]int{1, 2, 3}); sum != 6 {
		t.Fatalf("got %d", sum)
	}
}

func TestSocket(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	client.Close()
}

func TestTempFile(t *testing.T) {
	if err := os.WriteFile(t.TempDir()+"/a", []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
}
"""

NEW_TEST = """\
package shop

import "testing"

func TestBanner(t *testing.T) {
	if Banner() != "tinybase tinyextra" {
		t.Fatal(Banner())
	}
}
"""

PROJECT = Project(
    name="go",
    programs=["go"],
    caches=["go", ".cache/go-build"],
    files={
        ".gitignore": ".env\n",
        "go.mod": "module code.test/app\n\ngo 1.19\n",
        "shop/prices.go": PRICES,
        "shop/banner.go": BANNER,
        "shop/shop_test.go": TESTS,
        "cmd/server/main.go": SERVER,
    },
    install="go mod tidy && go test -run None ./...",
    failing_tests=Command(
        "go test -v ./... 2>&1 | tail -30", r"got 5.*FAIL: TestTotal.*PASS: TestSocket.*PASS: TestTempFile"
    ),
    fix=Edit("shop/prices.go", "prices[1:]", "prices"),
    passing_tests=Command("GOFLAGS=-count=1 go test ./... 2>&1 | tail -30", r"ok\s+code\.test/app/shop"),
    rename=Rename("CalcTotal", "TotalPrice", "shop cmd"),
    add_dependency=Command(
        "go get code.test/tinyextra 2>&1 | tail -30", r"added code\.test/tinyextra v1\.0\.0"
    ),
    use_dependency=Edit("shop/banner.go", BANNER, NEW_BANNER),
    new_test=NewFile("shop/banner_test.go", NEW_TEST),
    run_new_test=Command("go mod tidy && go test -v -run Banner ./shop 2>&1 | tail -30", r"PASS: TestBanner"),
    serve="go run ./cmd/server",
)
