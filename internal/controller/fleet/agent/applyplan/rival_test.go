package applyplan

import "testing"

func TestRival(t *testing.T) {
	for name, test := range map[string]struct {
		rival Rival
		want  Outcome
	}{
		"it has the object":                   {Rival{}, Yield},
		"with the same content":               {Rival{HasSameContent: true}, Yield},
		"a namespace":                         {Rival{IsContainer: true}, Share},
		"a namespace under one field manager": {Rival{IsContainer: true, IsServerSide: true}, Yield},
		"and with the same content":           {Rival{IsContainer: true, IsServerSide: true, HasSameContent: true}, Share},
		"both have it, and it is younger":     {Rival{BothOwn: true}, Prevail},
		"both have it, and it is older":       {Rival{BothOwn: true, IsOlder: true}, Yield},
		"both have had it so since before":    {Rival{BothOwn: true, IsOlder: true, HasSameContent: true}, Share},
	} {
		if got := test.rival.Decide(); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
