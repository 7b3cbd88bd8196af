# Ends a server's process group when the relay is gone, however it went: the relay holds the other end of stdin.
trap '' HUP INT TERM
read -r group || exit
read -r _
kill -TERM "-$group" || exit
sleep 1
kill -KILL "-$group"
