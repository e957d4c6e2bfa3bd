package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyProofShowsThatAKindIsNotInstalled(t *testing.T) {
	for title, tc := range map[string]struct {
		evidence
		want absence
	}{
		"no CRD and no APIService":                  {evidence{}, notInstalled},
		"the group has only other CRDs":             {evidence{groupVersionListed: true, hasAPIService: true}, notInstalled},
		"the APIService outlasts the last CRD":      {evidence{hasAPIService: true}, notInstalled},
		"a built-in group is served without it":     {evidence{builtIn: true, groupVersionListed: true, unread: true}, notInstalled},
		"a built-in group is switched off":          {evidence{builtIn: true}, notInstalled},
		"only discovery may be read":                {evidence{unread: true}, notInstalledUnproven},
		"an aggregated API answers without it":      {evidence{groupVersionListed: true, hasAPIService: true, aggregated: true}, notInstalledUnproven},
		"the CRD serves it":                         {evidence{hasCRD: true, crdServes: true, otherVersionListed: true}, unavailable},
		"an aggregated API is down":                 {evidence{hasAPIService: true, aggregated: true}, unavailable},
		"a built-in group is not served yet":        {evidence{builtIn: true, hasAPIService: true}, unavailable},
		"the CRD serves no version":                 {evidence{hasCRD: true}, notServed},
		"another version is served, the CRD unread": {evidence{otherVersionListed: true, unread: true}, notServed},
	} {
		assert.Equal(t, tc.want, tc.absence(), title)
	}
}
