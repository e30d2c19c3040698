# The Secret as format v1 stores it, during a rotation. Every release must read
# this file as it stands. The key was made for this test and guards nothing.
apiVersion: v1
kind: Secret
metadata:
  name: berth-ca
stringData:
  format: berth.dev/v1
  ca.crt: |
    -----BEGIN CERTIFICATE-----
    MIIBoDCCAUWgAwIBAgIUdu1H4DvsupeiwWHZmdV50tguJ7YwCgYIKoZIzj0EAwIw
    HDEaMBgGA1UEAwwRYmVydGgtY2Etc2FtcGxlLWEwIBcNMjYxMjI1MDkwNjI2WhgP
    MjEyNjEyMDEwOTA2MjZaMBwxGjAYBgNVBAMMEWJlcnRoLWNhLXNhbXBsZS1hMFkw
    EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEfr8s6tz/d1kFvkQv9JPlZe4bqpMwe/A2
    MhsFDk+XSV4B8sCM1igeRvsg5iUxjFK3iedW73YDmKbai8qOIgVuj6NjMGEwHQYD
    VR0OBBYEFLz19GvPBHlg0azbtBNRYBbn3fBJMB8GA1UdIwQYMBaAFLz19GvPBHlg
    0azbtBNRYBbn3fBJMA8GA1UdEwEB/wQFMAMBAf8wDgYDVR0PAQH/BAQDAgIEMAoG
    CCqGSM49BAMCA0kAMEYCIQDqWhHIRJrSQ+DrKcuCkLxg+AisuBf3IOJW/ku6n6cG
    JwIhAISEPDquFK+bnb50N6LNKd7+6HeFZoZbPMBmJICMciFe
    -----END CERTIFICATE-----
  ca.key: |
    -----BEGIN PRIVATE KEY-----
    MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgaoNixawTIInSTSVE
    piix+JNenu2nzSUZrRO75kZS7/2hRANCAAR+vyzq3P93WQW+RC/0k+Vl7huqkzB7
    8DYyGwUOT5dJXgHywIzWKB5G+yDmJTGMUreJ51bvdgOYptqLyo4iBW6P
    -----END PRIVATE KEY-----
  previous.crt: |
    -----BEGIN CERTIFICATE-----
    MIIBoDCCAUWgAwIBAgIUZw3wuFla6/NH8c6znKy8xPQ7qW4wCgYIKoZIzj0EAwIw
    HDEaMBgGA1UEAwwRYmVydGgtY2Etc2FtcGxlLWIwIBcNMjYxMjI1MDkwNjI2WhgP
    MjEyNjEyMDEwOTA2MjZaMBwxGjAYBgNVBAMMEWJlcnRoLWNhLXNhbXBsZS1iMFkw
    EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE9+IuGCu9nDj1diQ6FAA4trSYW8J3f0gm
    FVFZFkSyMIhJy2ocCPnMsasM9N0dI2mYWpVlicW5RGp1eabm8PtmGaNjMGEwHQYD
    VR0OBBYEFED3v/fdFFSJi3yGyg/ypZH5yXzCMB8GA1UdIwQYMBaAFED3v/fdFFSJ
    i3yGyg/ypZH5yXzCMA8GA1UdEwEB/wQFMAMBAf8wDgYDVR0PAQH/BAQDAgIEMAoG
    CCqGSM49BAMCA0kAMEYCIQDO20pfyoUf9m+HuoF5iU7isG+Pr8A0vfM2vaCFgBpz
    uwIhAPGw/R/V4lDhzigvmVH3GOTiz95bR956Y0+ByN6TusiO
    -----END CERTIFICATE-----
