package feed

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/internal/kube"
)

// sharedKey identifies a shared Group. The HTTP client stands for the cluster, since it also has the credentials.
type sharedKey struct {
	http    *http.Client
	host    string
	gvk     schema.GroupVersionKind
	content Content
}

// shared has the Groups that all waiters of a process have in common.
var shared = struct {
	sync.Mutex
	groups map[sharedKey]*Group
}{groups: map[sharedKey]*Group{}}

// Join adds a listener to the cluster's one Group for the kind and content, until lifetime ends. The
// Group ends with its last listener.
func Join(lifetime context.Context, c *kube.Client, gvk schema.GroupVersionKind, content Content, l Listener) *Group {
	key := sharedKey{c.Cluster().GetHTTPClient(), c.Cluster().GetConfig().Host, gvk, content}
	shared.Lock()
	defer shared.Unlock()
	g := shared.groups[key]
	if g == nil {
		g = newGroup(context.WithoutCancel(lifetime), source{client: c, gvk: gvk, content: content})
		shared.groups[key] = g
	}
	g.listeners.Store(new(slices.Concat(*g.listeners.Load(), []Listener{l})))
	context.AfterFunc(lifetime, func() { leave(key, l) })
	return g
}

// leave removes a listener from a shared Group, and ends the Group with its last one.
func leave(key sharedKey, l Listener) {
	shared.Lock()
	defer shared.Unlock()
	g := shared.groups[key]
	others := slices.DeleteFunc(slices.Clone(*g.listeners.Load()), func(other Listener) bool { return other == l })
	g.listeners.Store(&others)
	if len(others) == 0 {
		delete(shared.groups, key)
		g.end()
	}
}
