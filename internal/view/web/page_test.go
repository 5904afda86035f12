package web

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"berth.dev/berth/internal/runtime/report"
)

type fixedSource struct{ view *report.View }

func (s *fixedSource) Tables(context.Context) (report.Report, *report.View, error) {
	return nil, s.view, nil
}

func (*fixedSource) Explain(context.Context, report.Ref) (Explanation, error) {
	return Explanation{}, nil
}

func get(handler http.Handler, url, token, etag string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, url, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("If-None-Match", etag)
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response
}

func TestThePageNeedsAKnownHostAndItsDataTheToken(t *testing.T) {
	handler := newPageHandler(&fixedSource{view: &report.View{}}, Guard{Token: "right", Hosts: []string{"berth.example.com"}})
	for _, c := range []struct {
		url, token string
		want       int
	}{
		{"http://localhost/", "", http.StatusOK},
		{"http://[::1]/api/overview", "right", http.StatusOK},
		{"http://BERTH.example.com:7480/api/overview", "right", http.StatusOK},
		{"http://localhost/api/explain", "wrong", http.StatusUnauthorized},
		{"http://other.example.com/api/overview", "right", http.StatusMisdirectedRequest},
	} {
		if got := get(handler, c.url, c.token, "").Code; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestTheOverviewIsSentAgainOnlyIfItHasChanged(t *testing.T) {
	const url = "http://localhost/api/overview"
	source := &fixedSource{view: &report.View{}}
	handler := newPageHandler(source, Guard{Token: "right"})
	etag := get(handler, url, "right", "").Header().Get("ETag")
	source.view = &report.View{}
	if got := get(handler, url, "right", etag).Code; got != http.StatusNotModified {
		t.Errorf("an equal view gave %d", got)
	}
	source.view = &report.View{GeoTags: map[string]string{"paris": "eu"}}
	if got := get(handler, url, "right", etag).Code; got != http.StatusOK {
		t.Errorf("a changed view gave %d", got)
	}
}
