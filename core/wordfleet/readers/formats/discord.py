"""DiscordChatExporter's JSON, and the layout of Discord's own data package.

The package holds only the account's own messages, which the JSON and CSV readers read.
"""

from collections.abc import Collection

from wordfleet.readers.formats import Format, json_array


def find_attachments(directory_name: str, names: Collection[str]) -> Collection[str]:
    lowercase_names = {name.lower() for name in names}
    if lowercase_names >= {"readme.txt", "account", "messages"}:
        return [name for name in names if name.lower() != "messages"]
    if directory_name.lower() == "messages" and "index.json" in names:
        return ["index.json"]
    if "channel.json" in names and lowercase_names & {"messages.json", "messages.csv"}:
        return ["channel.json"]
    # DiscordChatExporter's --media saves the attachments of "a.json" in "a.json_Files".
    return [name for name in names if name.endswith((".json_Files", ".csv_Files", ".txt_Files"))]


FORMAT = Format(
    "discord",
    json_array.read_messages,
    lambda document: json_array.has_keys(document, "guild", "channel", "messages"),
    private=True,
    find_attachments=find_attachments,
)
