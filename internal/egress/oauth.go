package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/recapito-dev/recapito/wire"
)

const maxTokenAnswerBytes = 1 << 20

func newTokenClient(transport *transport) *http.Client {
	return &http.Client{
		Transport:     tokenTransport{transport},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// tokenTransport lets the oauth2 package send through the guard. Its requests must have a deadline.
type tokenTransport struct{ *transport }

func (t tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	deadline, _ := request.Context().Deadline()
	// The connection is kept for others, so it must not end with this fetch.
	got, err := t.send(call{request.WithContext(context.WithoutCancel(request.Context())), deadline, maxTokenAnswerBytes})
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: got.status, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body)), Request: request}, nil
}

// tokenError is a failed token fetch.
type tokenError struct {
	cause  error
	status int // of the token server's answer, if it gave one that was no token
}

func (e *tokenError) Error() string { return "fetch the OAuth2 token: " + e.cause.Error() }

func (e *tokenError) Unwrap() error { return e.cause }

// refused reports whether the same request would be turned down again.
func (e *tokenError) refused() bool { return e.status/100 == 4 && !e.busy() }

// busy reports whether the answer says nothing of the credentials.
func (e *tokenError) busy() bool {
	return slices.Contains([]int{0, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, e.status)
}

// fetchToken sends the client's secret as Basic auth, and in the form if that is not taken. The oauth2 package
// would do so after any failure, and report only the second: an outage would read as a refusal.
func fetchToken(ctx context.Context, client *http.Client, auth *wire.Auth) (*oauth2.Token, *tokenError) {
	token, asBasic := requestToken(ctx, client, auth, oauth2.AuthStyleInHeader)
	if asBasic == nil || asBasic.busy() {
		return token, asBasic
	}
	token, inForm := requestToken(ctx, client, auth, oauth2.AuthStyleInParams)
	if inForm != nil && inForm.refused() && !asBasic.refused() {
		return nil, asBasic
	}
	return token, inForm
}

// requestToken leaves the token server's body and URL out of its error, since either may hold a secret.
func requestToken(ctx context.Context, client *http.Client, auth *wire.Auth, style oauth2.AuthStyle) (*oauth2.Token, *tokenError) {
	config := clientcredentials.Config{
		TokenURL: auth.TokenURL, ClientID: auth.ClientID, ClientSecret: auth.ClientSecret,
		Scopes: strings.Fields(auth.Scope), EndpointParams: url.Values{}, AuthStyle: style,
	}
	for name, value := range auth.Params {
		config.EndpointParams.Set(name, value)
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := answer.Response.StatusCode
		words := fmt.Sprintf("the token server answered %s %s %s", statusName(status), answer.ErrorCode, answer.ErrorDescription)
		return nil, &tokenError{errors.New(strings.TrimSpace(words)), status}
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return nil, &tokenError{cause: urlErr.Err}
	}
	if err == nil && !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		err = errors.New("the token holds a control character")
	}
	if err != nil {
		return nil, &tokenError{err, http.StatusOK}
	}
	return token, nil
}

// oauthSpellings returns the forms in which the client's secret travels, and so may be echoed.
func oauthSpellings(auth *wire.Auth) []string {
	secret := url.QueryEscape(auth.ClientSecret)
	return []string{secret, basicCredential(url.QueryEscape(auth.ClientID), secret)}
}
