// Package fakecloud is an HTTP API with the habits of a real cloud. It chooses IDs, answers a create or a delete with
// the handle of an operation, can be searched by tag, denies a new resource for a moment, and throttles.
//
//	POST   /{kind}             creates a bucket or a database
//	GET    /{kind}?tag=TAG     searches
//	GET    /{kind}/{id}        reads
//	PUT    /{kind}/{id}        resizes
//	DELETE /{kind}/{id}        deletes
//	GET    /{kind}/operations/{id}
//	PUT    /cdn/{bucket}       is a second API
//
// Each bearer token is an account of its own.
package fakecloud

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"
)

// The APIs. The first two are kinds of resource.
const (
	Buckets   = "buckets"
	Databases = "databases"
	CDN       = "cdn"
)

const (
	databaseTime = 1500 * time.Millisecond
	deletionTime = 300 * time.Millisecond
	// unknownTime is how long only a search finds a new resource.
	unknownTime = 300 * time.Millisecond
	// throttleEvery is the number of calls of which one is refused.
	throttleEvery = 11
)

// A Resource is a bucket or a database.
type Resource struct {
	ID      string `json:"id,omitempty"`
	Tag     string `json:"tag,omitempty"`
	Size    int    `json:"size,omitempty"`
	Address string `json:"address,omitempty"`
	// Operation is the last one that was begun on it.
	Operation string `json:"operation,omitempty"`
}

// An Operation is a creation or a deletion.
type Operation struct {
	Done bool `json:"done"`
}

// Cloud is an http.Handler.
type Cloud struct {
	beforeReply func(token string, r *http.Request)
	routes      http.ServeMux

	mu       sync.Mutex
	accounts map[string]*account
}

type account struct {
	resources map[string]*stored
	// ends has the time at which each operation is done.
	ends map[string]time.Time
	// calls are by API, and created by kind.
	calls, created map[string]int
	allCalls       int
}

type stored struct {
	Resource
	kind      string
	createdAt time.Time
	isDeleted bool
}

// A handler returns the status and the body of its reply.
type handler func(*account, *http.Request) (int, any)

// New returns an empty cloud. beforeReply is called once each request has had its effect.
func New(beforeReply func(token string, r *http.Request)) *Cloud {
	c := &Cloud{beforeReply: beforeReply, accounts: map[string]*account{}}
	for _, kind := range []string{Buckets, Databases} {
		c.route("POST /"+kind, create)
		c.route("GET /"+kind, search)
		c.route("GET /"+kind+"/{id}", onResource(read))
		c.route("PUT /"+kind+"/{id}", onResource(resize))
		c.route("DELETE /"+kind+"/{id}", onResource(remove))
		c.route("GET /"+kind+"/operations/{id}", readOperation)
	}
	c.route("PUT /cdn/{bucket}", func(*account, *http.Request) (int, any) { return http.StatusOK, struct{}{} })
	return c
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.routes.ServeHTTP(w, r) }

func (c *Cloud) route(pattern string, handle handler) {
	c.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		status, body := c.answer(token, r, handle)
		c.beforeReply(token, r)
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // The caller may have been killed.
	})
}

func (c *Cloud) answer(token string, r *http.Request, handle handler) (int, any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.accountOf(token)
	a.calls[apiOf(r)]++
	if a.allCalls++; a.allCalls%throttleEvery == 0 {
		return http.StatusTooManyRequests, nil
	}
	return handle(a, r)
}

// accountOf also drops the resources whose deletion is done. The caller holds mu.
func (c *Cloud) accountOf(token string) *account {
	if c.accounts[token] == nil {
		c.accounts[token] = &account{
			resources: map[string]*stored{}, ends: map[string]time.Time{}, calls: map[string]int{}, created: map[string]int{},
		}
	}
	a := c.accounts[token]
	maps.DeleteFunc(a.resources, func(_ string, s *stored) bool { return s.isDeleted && a.isDone(s.Operation) })
	return a
}

// Usage is what an account has, and has done.
type Usage struct {
	// Existing and Created are by kind, and Calls by API.
	Existing, Created, Calls map[string]int
	// Gigabytes is the size of all its databases.
	Gigabytes int
}

// Usage returns that of an account.
func (c *Cloud) Usage(token string) Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.accountOf(token)
	usage := Usage{Existing: map[string]int{}, Created: maps.Clone(a.created), Calls: maps.Clone(a.calls)}
	for _, s := range a.resources {
		usage.Existing[s.kind]++
		usage.Gigabytes += s.Size
	}
	return usage
}

// DeleteInConsole removes an account's resources of one kind at once.
func (c *Cloud) DeleteInConsole(token, kind string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.accountOf(token).resources, func(_ string, s *stored) bool { return s.kind == kind })
}

func apiOf(r *http.Request) string { return strings.Split(r.URL.Path, "/")[1] }

func newID() string { return strings.ToLower(rand.Text()[:8]) }

func (a *account) begin(length time.Duration) (operation string) {
	operation = "op-" + newID()
	a.ends[operation] = time.Now().Add(length)
	return operation
}

func (a *account) isDone(operation string) bool { return !time.Now().Before(a.ends[operation]) }

func create(a *account, r *http.Request) (int, any) {
	s := &stored{kind: apiOf(r), createdAt: time.Now()}
	if err := json.NewDecoder(r.Body).Decode(&s.Resource); err != nil {
		return http.StatusBadRequest, nil
	}
	var length time.Duration
	if s.kind == Databases {
		length = databaseTime
	}
	s.ID, s.Operation = newID(), a.begin(length)
	s.Address = s.ID + "." + s.kind + ".example"
	a.resources[s.ID] = s
	a.created[s.kind]++
	return http.StatusAccepted, s.Resource
}

func search(a *account, r *http.Request) (int, any) {
	found := []Resource{}
	for _, s := range a.resources {
		if s.kind == apiOf(r) && s.Tag == r.URL.Query().Get("tag") {
			found = append(found, s.Resource)
		}
	}
	return http.StatusOK, found
}

func readOperation(a *account, r *http.Request) (int, any) {
	return http.StatusOK, Operation{Done: a.isDone(r.PathValue("id"))}
}

// onResource answers with the resource as act has left it.
func onResource(act func(*account, *stored, *http.Request) (status int)) handler {
	return func(a *account, r *http.Request) (int, any) {
		s := a.resources[r.PathValue("id")]
		if s == nil || time.Since(s.createdAt) < unknownTime {
			return http.StatusNotFound, nil
		}
		status := act(a, s, r)
		return status, s.Resource
	}
}

func read(*account, *stored, *http.Request) int { return http.StatusOK }

func resize(_ *account, s *stored, r *http.Request) int {
	var wanted Resource
	if err := json.NewDecoder(r.Body).Decode(&wanted); err != nil {
		return http.StatusBadRequest
	}
	s.Size = wanted.Size
	return http.StatusOK
}

func remove(a *account, s *stored, _ *http.Request) int {
	if !a.isDone(s.Operation) {
		return http.StatusConflict
	}
	s.isDeleted, s.Operation = true, a.begin(deletionTime)
	return http.StatusAccepted
}
