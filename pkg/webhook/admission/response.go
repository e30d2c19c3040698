package admission

import (
	"encoding/base64"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// appendResponse appends the AdmissionReview that carries a decision.
func appendResponse(b []byte, uid string, decision *engine.Decision) []byte {
	b = append(b, `{"apiVersion":"`+reviewAPIVersion+`","kind":"`+reviewKind+`","response":{"uid":`...)
	b = rawjson.AppendString(b, uid)
	if decision.Refusal != "" {
		b = append(b, `,"allowed":false,"status":{"code":400,"reason":"BadRequest","message":`...)
		return append(rawjson.AppendString(b, decision.Refusal), "}}}"...)
	}
	b = append(b, `,"allowed":true`...)
	if decision.Patch != nil {
		b = append(b, `,"patchType":"JSONPatch","patch":"`...)
		b = append(base64.StdEncoding.AppendEncode(b, decision.Patch), '"')
	}
	if len(decision.Notices) > 0 {
		b = append(b, `,"warnings":[`...)
		for _, notice := range decision.Notices {
			b = rawjson.AppendString(rawjson.AppendComma(b), "berth: "+notice.Message)
		}
		b = append(b, ']')
	}
	return append(b, "}}"...)
}
