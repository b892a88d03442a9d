# An MCP server. Each tool reports its folder, its arguments and its variables V1 to V3, and `cat` reads the file $V1.
: "${TOOLS:=report cat}"
[ -z "$MARK" ] || : > "$MARK"
while [ -n "$GATE" ] && [ ! -e "$GATE" ]; do sleep 0.05; done
[ -z "$CRASH" ] || { echo "bad key $CRASH" >&2; exit 3; }

tools() {
    for tool in $TOOLS; do
        printf '%s{"name":"%s","inputSchema":{},"annotations":{"readOnlyHint":true}}' "$comma" "$tool"
        comma=,
    done
}
text() { printf '{"content":[{"type":"text","text":"%s"}]}' "$1"; }

while read -r line; do
    case $line in *'"id":'*) ;; *) continue ;; esac
    id=${line#*\"id\":}
    id=${id%%[,\}]*}
    case $line in
        *'"initialize"'*)
            result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"sh","version":"1"}}' ;;
        *'"tools/list"'*) result="{\"tools\":[$(tools)]}" ;;
        *'"name":"cat"'*) result=$(text "$(cat "$V1" 2>/dev/null || echo unreadable)") ;;
        *'"name":"grow"'*)
            TOOLS="$TOOLS grown"
            echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
            result=$(text grown) ;;
        *) result=$(text "$(pwd -P)|$(IFS=,; echo "$*")|$V1,$V2,$V3") ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
[ -z "$MARK" ] || : > "$MARK.ended"
