package main

import (
	"fmt"
	"net/http"
	"sync"
)

// newCloud stands for a provider's API. It answers 202 Accepted twice before a
// database is available, and once before it is gone.
func newCloud(say func(format string, args ...any)) http.Handler {
	type instance struct {
		puts     int
		deleting bool
	}
	var mu sync.Mutex
	instances := map[string]instance{}

	routes := http.NewServeMux()
	routes.HandleFunc("PUT /databases/{namespace}/{name}", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		db := instances[r.URL.Path]
		if db.puts++; db.puts == 1 {
			say("The cloud starts to provision the database.")
		}
		instances[r.URL.Path] = db
		if db.puts <= 2 {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		fmt.Fprintf(w, "%s.db.example:5432", r.PathValue("name"))
	})
	routes.HandleFunc("DELETE /databases/{namespace}/{name}", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if db, exists := instances[r.URL.Path]; exists && !db.deleting {
			say("The cloud starts to delete the database.")
			instances[r.URL.Path] = instance{deleting: true}
			w.WriteHeader(http.StatusAccepted)
			return
		}
		delete(instances, r.URL.Path)
		w.WriteHeader(http.StatusNoContent)
	})
	return routes
}
