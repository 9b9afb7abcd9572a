reprise_layer(common SOURCES text.cpp PUBLIC reprise_base Qt6::Widgets)
