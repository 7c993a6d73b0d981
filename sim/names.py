"""What a simulation can be asked for. Nothing is imported here, so that `--help` is quick."""

TRANSPORTS = ("memory", "audiosocket", "asterisk")
LINE_NAMES = ("clean", "landline", "mobile", "noisy", "lossy")
SCENARIO_NAMES = {
    "splicing": "Single digits, cut from the enrolment or from a call, are played to order down another line.",
    "fishing": "An impostor hangs up at the first digit, on many lines at once, to find an easy prompt.",
    "probing": "A caller listens for a sign of which accounts exist.",
    "dialling": "A dialler guesses account numbers and codes under forged caller ids, past the overall limit.",
    "takeover": "An impostor talks an agent into a new enrolment.",
    "watchlist": "A call is marked as fraud. Its speaker tries another account, and then to enrol.",
    "lineup": "Many calls, by marked speakers and by innocent ones, meet a watchlist of one voice and of all.",
}
