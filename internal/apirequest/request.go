// Package apirequest says what an HTTP request to the API server asks for, and
// holds back the events of watches. waittest and the test bed share it.
package apirequest

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Request is one API request, in RBAC's terms.
type Request struct {
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is plural, and empty for discovery. Name is empty for a create.
	Group, Resource, Subresource, Namespace, Name string
	// Apply marks a patch as server-side apply.
	Apply bool
	// IsForMetadata marks a request for objects with nothing but their metadata.
	IsForMetadata bool
	Query         url.Values
	Time          time.Time
	// Code is the HTTP status that the client got; 0 if it has got none.
	Code int
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s/%s: %d", r.Verb, strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/"), r.Namespace,
		r.Name, r.Code)
}

// IsWrite reports whether the verb is any but get, list and watch.
func (r Request) IsWrite() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// Action names the verb and its target, such as "patch apps/status shop/web".
func (r Request) Action() string {
	resource := strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/")
	return strings.TrimSpace(r.Verb + " " + resource + " " + strings.Trim(r.Namespace+"/"+r.Name, "/"))
}

// Parse describes req, which is being sent now.
func Parse(req *http.Request) Request {
	r := Request{
		Query: req.URL.Query(),
		Time:  time.Now(),
		Apply: strings.HasPrefix(req.Header.Get("Content-Type"), "application/apply-patch"),

		IsForMetadata: strings.Contains(req.Header.Get("Accept"), "as=PartialObjectMetadata"),
	}
	var rest []string
	switch parts := strings.Split(strings.Trim(req.URL.Path, "/"), "/"); {
	case parts[0] == "api" && len(parts) > 2:
		rest = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		r.Group, rest = parts[1], parts[3:]
	}
	// namespaces/NAME/status is a subresource of the Namespace, not a resource in it.
	if len(rest) > 2 && rest[0] == "namespaces" && rest[2] != "status" && rest[2] != "finalize" {
		r.Namespace, rest = rest[1], rest[2:]
	}
	rest = append(rest, "", "", "")
	r.Resource, r.Name, r.Subresource = rest[0], rest[1], rest[2]

	collection := r.Resource != "" && r.Name == ""
	switch {
	case req.Method == http.MethodPost:
		r.Verb = "create"
	case req.Method == http.MethodPut:
		r.Verb = "update"
	case req.Method == http.MethodDelete && collection:
		r.Verb = "deletecollection"
	case r.Query.Get("watch") == "true":
		r.Verb = "watch"
	case req.Method == http.MethodGet && collection:
		r.Verb = "list"
	default:
		r.Verb = strings.ToLower(req.Method)
	}
	return r
}
