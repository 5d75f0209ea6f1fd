# The IRC connector on InspIRCd, which has IRCv3, and on ngIRCd, which has none.
debian inspircd ngircd
real_tests '^TestReal' ./connectors/irc
