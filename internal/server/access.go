package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// KeyVariable holds the key. It is no flag, since other users can read a command line.
const KeyVariable = "COSMOS_API_KEY"

// checkAccess refuses a request from a web page, and one that lacks the key.
//
// A browser names the page in Origin or Sec-Fetch-Site. A page whose own host name has been pointed at
// this machine gives that name in Host. It cannot know a key, so with one, a proxy may use any name.
func (srv *Server) checkAccess(r *http.Request) error {
	if site := r.Header.Get("Sec-Fetch-Site"); r.Header.Get("Origin") != "" || site != "" && site != "none" {
		return refuse(http.StatusForbidden, "forbidden_origin", "a web page may not call this server; call it from a program")
	}
	if srv.opt.Key == "" {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			return refuse(http.StatusForbidden, "forbidden_host", "a server with no key answers only as localhost; use that name, or start it with %s", KeyVariable)
		}
		return nil
	}
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given, wanted := sha256.Sum256([]byte(strings.TrimSpace(key))), sha256.Sum256([]byte(srv.opt.Key))
	if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 {
		return refuse(http.StatusUnauthorized, "invalid_api_key", "the key is missing or wrong; send it in the header Authorization, after the word Bearer")
	}
	return nil
}
