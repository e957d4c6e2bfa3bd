package removal

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

var (
	configKind = schema.GroupKind{Kind: "ConfigMap"}
	tableKind  = schema.GroupKind{Group: "db.example.com", Kind: "Table"}
)

// wanting returns a step that is settled, and declares the objects with these names.
func wanting(kind schema.GroupKind, names ...string) *Step {
	wants := func(key client.ObjectKey) bool { return slices.Contains(names, key.Name) }
	return &Step{Name: "Wanting", Kind: kind, Intent: WantsObjects, Wants: wants, AreLeftoversUnused: true}
}

func objectOf(step *Step, name string) Resource {
	return Resource{Step: step, Kind: step.Kind, Key: client.ObjectKey{Namespace: "shop", Name: name}, UID: types.UID(name), RefersToOwner: true}
}

func TestDisposalOfOneObjectWhileItsOwnerLives(t *testing.T) {
	off := func(kind schema.GroupKind) Step {
		return Step{Kind: kind, Intent: WantsNothing, AreLeftoversUnused: true}
	}
	undeclared := func(kind schema.GroupKind) Step {
		return Step{Kind: kind, Intent: Undeclared, AreLeftoversUnused: true}
	}
	for name, tt := range map[string]struct {
		step             Step
		other            *Step
		prune, isMarked  bool
		want             Disposal
		wantReasonToHave string
	}{
		"its step wants it":                {step: *wanting(configKind, "a"), want: Wanted},
		"it has left its step":             {step: *wanting(configKind, "b"), want: Delete, wantReasonToHave: "no longer wants"},
		"its step is switched off":         {step: off(configKind), want: Delete, wantReasonToHave: "switched off"},
		"a step that it requires is off":   {step: Step{Kind: configKind, Intent: WantsNothing, AreLeftoversUnused: true, SwitchedOffBy: "Base"}, want: Delete, wantReasonToHave: "requires step Base"},
		"its step has not run":             {step: Step{Name: "Own", Kind: configKind}, want: Undecided, wantReasonToHave: "step Own"},
		"its step is not settled":          {step: Step{Kind: configKind, Intent: WantsNothing}, want: Undecided, wantReasonToHave: "in use"},
		"another step wants it":            {step: off(configKind), other: wanting(configKind, "a"), want: Wanted},
		"another step wants others":        {step: off(configKind), other: wanting(configKind, "b"), want: Delete},
		"another step has not run":         {step: off(configKind), other: &Step{Name: "Late", Kind: configKind}, want: Undecided, wantReasonToHave: "step Late"},
		"a step of another kind wants it":  {step: off(configKind), other: wanting(kinds.Claim, "a"), want: Delete},
		"a step of another kind is silent": {step: off(configKind), other: &Step{Kind: kinds.Claim}, want: Delete},
		"it is retained":                   {step: Step{Kind: configKind, Intent: WantsNothing, Retain: true}, want: KeepForGood},
		"it was retained":                  {step: off(configKind), isMarked: true, want: Delete},
		"a claim":                          {step: *wanting(kinds.Claim), want: KeepWithOwner, wantReasonToHave: "AllowDataLoss"},
		"a volume":                         {step: off(kinds.Volume), want: KeepWithOwner},
		"a Namespace":                      {step: off(kinds.Namespace), want: KeepWithOwner},
		"a CRD":                            {step: off(kinds.CRD), want: KeepWithOwner},
		"a claim, with consent":            {step: Step{Kind: kinds.Claim, Intent: WantsNothing, AreLeftoversUnused: true, AllowDataLoss: true}, want: Delete},
		"its step is undeclared":           {step: undeclared(configKind), want: KeepWithOwner, wantReasonToHave: "PruneUndeclared"},
		"undeclared and pruned":            {step: undeclared(configKind), prune: true, want: Delete},
		"an undeclared claim":              {step: undeclared(kinds.Claim), prune: true, want: KeepWithOwner},
		"undeclared and once retained":     {step: undeclared(configKind), prune: true, isMarked: true, want: KeepForGood},
		"an external resource":             {step: off(schema.GroupKind{}), other: &Step{}, want: Delete},
	} {
		t.Run(name, func(t *testing.T) {
			s := Situation{Steps: []*Step{&tt.step}, Resources: []Resource{objectOf(&tt.step, "a")}, PruneUndeclared: tt.prune}
			s.Resources[0].IsMarkedRetained = tt.isMarked
			if tt.other != nil {
				s.Steps = append(s.Steps, tt.other)
			}
			decision := Decide(s)[0]
			assert.Equal(t, tt.want, decision.Disposal)
			assert.Contains(t, decision.Reason, tt.wantReasonToHave)
		})
	}
}

func TestDisposalOfOneObjectInTeardown(t *testing.T) {
	for name, tt := range map[string]struct {
		step           Step
		orphaned       string
		hasNoReference bool
		want           Disposal
	}{
		"a claim":                          {step: Step{Kind: kinds.Claim}, want: Delete},
		"retained":                         {step: Step{Kind: kinds.Claim, Retain: true}, want: KeepForGood},
		"orphaned":                         {step: Step{Kind: configKind}, orphaned: "it is orphaned", want: KeepForGood},
		"an orphaned external resource":    {orphaned: "it is orphaned", want: KeepForGood},
		"left to the collector":            {step: Step{Kind: configKind, GarbageCollect: true}, want: Collect},
		"out of the collector's reach":     {step: Step{Kind: configKind, GarbageCollect: true}, hasNoReference: true, want: Delete},
		"external, and left to its system": {step: Step{GarbageCollect: true}, hasNoReference: true, want: Collect},
		"a claim with no backup":           {step: Step{Kind: kinds.Claim, GivenUp: "Backup", GarbageCollect: true}, want: KeepForGood},
		"the same, with consent":           {step: Step{Kind: kinds.Claim, GivenUp: "Backup", AllowDataLoss: true}, want: Delete},
		"a ConfigMap with no backup":       {step: Step{Kind: configKind, GivenUp: "Backup"}, want: Delete},
	} {
		t.Run(name, func(t *testing.T) {
			tt.step.Intent = WantsNothing
			r := objectOf(&tt.step, "a")
			r.RefersToOwner = !tt.hasNoReference
			s := Situation{Steps: []*Step{&tt.step}, Resources: []Resource{r}, OwnerIsDeleted: true, WhyOrphaned: tt.orphaned}
			assert.Equal(t, tt.want, Decide(s)[0].Disposal)
		})
	}
}

func TestWhatContainsAnObjectThatStaysStaysToo(t *testing.T) {
	leaving := func(kind schema.GroupKind, name string) Resource {
		r := objectOf(&Step{Kind: kind, Intent: WantsNothing, AreLeftoversUnused: true, AllowDataLoss: true}, name)
		r.Key.Namespace = ""
		return r
	}
	definition, parent := leaving(kinds.CRD, "tables"), leaving(tableKind, "parent")
	definition.Defines = tableKind
	claim := objectOf(&Step{Kind: kinds.Claim, Intent: WantsNothing, Retain: true}, "data")
	claim.Volume, claim.OtherOwners = "disk", []types.UID{parent.UID}
	s := Situation{Resources: []Resource{
		definition, leaving(kinds.Namespace, "shop"), leaving(kinds.Volume, "disk"), parent, claim,
		leaving(kinds.Namespace, "other"), leaving(kinds.Volume, "other"), leaving(kinds.CRD, "other"),
	}}
	for _, s.OwnerIsDeleted = range []bool{false, true} {
		var disposals []Disposal
		for _, d := range Decide(s) {
			disposals = append(disposals, d.Disposal)
		}
		assert.Equal(t, []Disposal{KeepForGood, KeepForGood, KeepForGood, KeepForGood, KeepForGood, Delete, Delete, Delete}, disposals)
	}
}

func TestNamespaceStaysWithAWantedObjectOrOneThatCannotBeRead(t *testing.T) {
	home, config := &Step{Kind: kinds.Namespace, Intent: WantsNothing, AreLeftoversUnused: true, AllowDataLoss: true}, wanting(configKind, "a")
	s := Situation{Steps: []*Step{home, config}, Resources: []Resource{objectOf(home, "shop"), objectOf(config, "a")}}
	assert.Equal(t, Decision{KeepWithOwner, "it holds ConfigMap a, which stays"}, Decide(s)[0])

	s.Resources, s.Unread = s.Resources[:1], "Config"
	assert.Equal(t, Decision{Undecided, "it may hold objects of step Config, which cannot be read"}, Decide(s)[0])
}

func TestWhatMayHoldObjectsThatCanNoLongerBeReadStaysIfTheyDo(t *testing.T) {
	container := func(kind schema.GroupKind, name string) Resource {
		step := &Step{Kind: kind, Intent: WantsNothing, AllowDataLoss: true}
		return Resource{Step: step, Kind: kind, Key: client.ObjectKey{Name: name}, Defines: tableKind}
	}
	containers := []Resource{
		container(kinds.Namespace, "shop"), container(kinds.Namespace, "other"),
		container(kinds.CRD, "tables"), container(kinds.Volume, "disk"),
	}
	for title, c := range map[string]struct {
		step      Step
		namespace string
		want      []string
	}{
		"collected":               {Step{Kind: configKind}, "shop", nil},
		"retained":                {Step{Kind: configKind, Retain: true}, "shop", []string{"shop"}},
		"in very many namespaces": {Step{Kind: configKind, Retain: true}, record.EveryNamespace, []string{"shop", "other"}},
		"of a custom kind":        {Step{Kind: tableKind, Retain: true}, "", []string{"tables"}},
		"claims with no backup":   {Step{Kind: kinds.Claim, GivenUp: "Backup"}, "shop", []string{"shop", "disk"}},
	} {
		t.Run(title, func(t *testing.T) {
			presumed := Resource{Step: &c.step, Kind: c.step.Kind, Key: client.ObjectKey{Namespace: c.namespace}, IsPresumed: true}
			decisions := Decide(Situation{OwnerIsDeleted: true, Resources: append(slices.Clip(containers), presumed)})
			var staying []string
			for i, r := range containers {
				if decisions[i].Disposal != Delete {
					assert.Equal(t, KeepForGood, decisions[i].Disposal)
					staying = append(staying, r.Key.Name)
				}
			}
			assert.Equal(t, c.want, staying)
		})
	}
}
