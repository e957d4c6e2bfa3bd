package watch

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func bareKind(index *Index) *kind {
	return &kind{index: index, topics: map[target]*topic{}, selections: selectorIndex[*topic]{}}
}

func TestTheIndexWakesWhatAScanWould(t *testing.T) {
	type want struct {
		subscriber      *Subscriber
		kind            *kind
		namespace, name string
		selector        string
	}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		woken := map[client.ObjectKey]bool{}
		index := NewIndex(func(key client.ObjectKey, _ time.Duration) { woken[key] = true })
		kinds, armed := []*kind{bareKind(index), bareKind(index)}, map[want]bool{}
		var subscribers []*Subscriber
		for i := range 6 {
			subscribers = append(subscribers, &Subscriber{Key: client.ObjectKey{Name: fmt.Sprint(i)}})
		}
		for range 500 {
			w := want{subscriber: pick(random, subscribers...), kind: pick(random, kinds...), namespace: pick(random, "", "x", "y")}
			switch random.IntN(20) {
			case 0:
				index.Disarm(w.subscriber)
				for other := range armed {
					armed[other] = armed[other] && other.subscriber != w.subscriber
				}
			case 1, 2, 3, 4, 5:
				w.name = pick(random, "a", "b")
				index.register(w.subscriber, w.kind, target{w.namespace, w.name}, nil, nil)
				armed[w] = true
			case 6, 7, 8, 9, 10, 11:
				w.selector = pick(random, "", "p=1", "p=1,q=2", "p in (1,2)", "p!=1", "q", "!q", "p>1", "q notin (2),p")
				selector, err := labels.Parse(w.selector)
				require.NoError(t, err)
				index.register(w.subscriber, w.kind, target{w.namespace, "/" + w.selector}, selector, nil)
				armed[w] = true
			default:
				set := pick(random, labels.Set{}, labels.Set{"p": "1"}, labels.Set{"p": "2"}, labels.Set{"p": "1", "q": "2"}, labels.Set{"q": "1"})
				obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: pick(random, "a", "b"), Labels: set}}
				expected := map[client.ObjectKey]bool{}
				for other, isArmed := range armed {
					selector, _ := labels.Parse(other.selector)
					byName := other.name == obj.Name && other.namespace == obj.Namespace
					bySelector := other.name == "" && (other.namespace == "" || other.namespace == obj.Namespace) && selector.Matches(set)
					if isArmed && other.kind == w.kind && (byName || bySelector) {
						expected[other.subscriber.Key], armed[other] = true, false
					}
				}
				clear(woken)
				w.kind.cacheChanged(nil, obj)
				require.Equal(t, expected, woken, "seed %d", seed)
			}
		}
		for _, s := range subscribers {
			index.Close(s)
			index.register(s, kinds[0], target{text: "late"}, nil, nil)
		}
		assert.Empty(t, kinds[0].topics)
		assert.Empty(t, kinds[0].selections)
	}
}

func TestSubscriptionsThatFiredAndWereNotRenewedAreDropped(t *testing.T) {
	index, s := NewIndex(func(client.ObjectKey, time.Duration) {}), &Subscriber{}
	kind := bareKind(index)
	for i := range 1000 {
		name := fmt.Sprint(i)
		index.register(s, kind, target{text: name}, nil, nil)
		kind.cacheChanged(nil, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	assert.Len(t, kind.topics, 1)
}

func TestHandlerDropsResyncsAndUnwrapsTombstones(t *testing.T) {
	at := func(version string) client.Object {
		return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}
	}
	var changes [][2]client.Object
	h := Handler(func(old, current client.Object) { changes = append(changes, [2]client.Object{old, current}) })
	h.OnAdd(at("1"), false)
	h.OnUpdate(at("1"), at("1"))
	h.OnUpdate(at("1"), at("2"))
	h.OnDelete(toolscache.DeletedFinalStateUnknown{Obj: at("2")})
	h.OnDelete(toolscache.DeletedFinalStateUnknown{})
	assert.Equal(t, [][2]client.Object{{nil, at("1")}, {at("1"), at("2")}, {at("2"), nil}}, changes)
}
