package admission

import (
	"encoding/base64"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// verdict is what a response says.
type verdict struct {
	refusal string
	patch   []byte
	notices engine.Notices
}

// appendResponse appends the AdmissionReview that carries a verdict.
func appendResponse(b []byte, uid string, v *verdict) []byte {
	b = append(b, `{"apiVersion":"`+reviewAPIVersion+`","kind":"`+reviewKind+`","response":{"uid":`...)
	b = rawjson.AppendString(b, uid)
	if v.refusal != "" {
		b = append(b, `,"allowed":false,"status":{"code":400,"reason":"BadRequest","message":`...)
		return append(rawjson.AppendString(b, v.refusal), "}}}"...)
	}
	b = append(b, `,"allowed":true`...)
	if v.patch != nil {
		b = append(b, `,"patchType":"JSONPatch","patch":"`...)
		b = append(base64.StdEncoding.AppendEncode(b, v.patch), '"')
	}
	if len(v.notices) > 0 {
		b = append(b, `,"warnings":[`...)
		for _, notice := range v.notices {
			b = rawjson.AppendString(rawjson.AppendComma(b), "berth: "+notice.Message)
		}
		b = append(b, ']')
	}
	return append(b, "}}"...)
}
